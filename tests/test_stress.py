from tests import stress


def test_a_short_campaign_finds_no_wrong_success():
    stress.campaign(1500)
    assert stress.OUTCOMES["ridge", "right"] > 300

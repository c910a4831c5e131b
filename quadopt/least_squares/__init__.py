"""Penalised least squares as an adapter: a `Design` and a `Penalty` make a `Quadratic`.

Throughout, Z and T are X and y centred (if there is an intercept), with each row multiplied by
the square root of its weight. Neither is formed unless one copy is quicker than blocks.
"""

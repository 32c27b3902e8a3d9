"""The compiled form of a game, and the compiler.

Axis letters, here and in `tcfr.cfr`:

    N  players
    S  one player's sequences in one stage
    I  one player's infosets in one stage
    R  a stage's roots
    V  the rows of a pass: S sequences, then R roots, then one spare row for padding to point at
    H  one player's hands; a general game has no such axis
    K  the outcomes of the public deals that lead to a stage
"""

"""Hands written for the tests. Both are the same hand: the button calls a river all-in with QQ."""

STARS = """PokerStars Hand #101:  Hold'em No Limit ($0.50/$1.00 USD) - 2026/03/01 9:00:00 ET
Table 'Tests' 6-max Seat #1 is the button
Seat 1: Hero ($8 in chips)
Seat 2: S: B ($1,200.50 in chips)
Seat 4: =BB ($30 in chips)
S: B: posts small blind $0.50
=BB: posts big blind $1
*** HOLE CARDS ***
Dealt to Hero [Qh Qs]
Hero: raises $1 to $2
S: B: folds
=BB: calls $1
*** FLOP *** [Kd 8s 5h]
=BB: checks
=BB said, "Hero: bets $3"
Hero: checks
*** TURN *** [Kd 8s 5h] [3c]
=BB: checks
Hero: checks
*** RIVER *** [Kd 8s 5h 3c] [2d]
=BB: bets $20
Hero: calls $6 and is all-in
Uncalled bet ($14) returned to =BB
*** SHOW DOWN ***
=BB: shows [Ac Ad] (a pair of Aces)
=BB collected $16 from pot
*** SUMMARY ***
Total pot $16.50 | Rake $0.50
"""
PHH = """variant = "NT"
antes = [0, 0, 0]
blinds_or_straddles = [50, 100, 0]
min_bet = 100
starting_stacks = [120050, 3000, 800]
actions = [
  "d dh p1 ????", "d dh p2 ????", "d dh p3 QhQs",
  "p3 cbr 200", "p1 f", "p2 cc",
  "d db Kd8s5h", "p2 cc", "p3 cc",
  "d db 3c", "p2 cc", "p3 cc",
  "d db 2d", "p2 cbr 2000", "p3 cc",
]
"""

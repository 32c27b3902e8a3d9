"""Small game files that use the corners of their formats."""

EFG = """EFG 2 R "A \\"small\\" game" { "Аня" "Bo" } "a comment
over two lines"
c "deal" 9 "" { "high" 1/4 "low" 0.75 } 0
p "" 1 3 "say \\"да\\"" { "stop" "go" } 8 "fee" { -1 1 }
t "" 2 "" { 5/2, -2.5 }
p "" 2 4 "猜" { "same" "same" } 0
t "" 30 "win" { 1e1 -1E+1 }
t "" 0
p "" 1 7 "" { "go" "stop" } 0
p "" 2 4 0
t "" 5 "" { -20 20 }
t "" 30
t "last" 0
"""
NFG_PAYOFFS = 'NFG 1 R "" { "A" "B" "C" } { 2 1 2 }\n1 2 3  4 5 6  0 0 0  1/2 -1 1e0\n'
NFG_OUTCOMES = """NFG 1 R "" { "A" "B" "C" } { { "u" "d" } { "only" } { "l" "r" } } ""
{ { "" 4, 5, 6 } { "x" 0.5, -1, 1 } { "" 1 2 3 } }
3 1 0 2
"""
MATRIX = ",rock,paper,well\nrock,0,-1.5,2\npaper,1/4,0,-3\n"

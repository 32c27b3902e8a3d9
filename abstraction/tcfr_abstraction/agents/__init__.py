"""What the hold'em agents share: the table, and matches."""

"""The live service: it answers an inbox on the wall clock, and gets each cycle into the journal."""

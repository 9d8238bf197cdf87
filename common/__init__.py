"""What every package needs, and none owns: errors, times, text, names and wording. It imports no other package."""

"""Why a pending ask is pending, as data, from the checks that the scheduler itself makes."""

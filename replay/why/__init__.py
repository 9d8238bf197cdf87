"""Why an application or an ask is pending, where it is, or gone."""

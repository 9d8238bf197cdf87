"""The page that `schedlog ui` serves. It shows what the API returns and has no logic of its own."""

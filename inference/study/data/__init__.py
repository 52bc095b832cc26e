"""The `data` section: from its written forms (`forms`) to values (`build`)."""

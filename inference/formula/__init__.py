"""The formula language: text -> tree (`parser`) -> value (`scope`)."""

"""What the studies that analyse toys share: truths, decision rules and their rates."""

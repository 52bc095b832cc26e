"""HistFactory models, from `channels` or a pyhf `workspace`."""

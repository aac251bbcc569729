"""From one memory's notes to an adapter that has been through its gate."""

"""What a scan makes of the replies that were read: when they came, their slices, and their topics."""

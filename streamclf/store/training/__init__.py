"""What makes a model: its log, its snapshots and the edits of its history."""

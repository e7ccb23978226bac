"""VidChain: trains and scores timelines as a chain of tasks, from the count to the times and captions."""

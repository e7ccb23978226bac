"""VidChain: trains and scores descriptions as a chain of tasks, from the count to the times and captions."""

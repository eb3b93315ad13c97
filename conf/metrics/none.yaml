# Train only. Scores can be added later from the kept weights.
{}

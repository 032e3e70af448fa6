"""From a step's predictions to each example's loss and its task's fields."""

"""How far each label can be trusted, judged from the record."""

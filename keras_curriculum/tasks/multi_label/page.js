// Tags. A position is a tag, and its label is 1 if the example has it.

const tagChange = ([tag, label]) => `${label ? "add" : "remove"} ${nameOf(tag)}`;

Object.assign(task, {
  given(example) {
    if (!example.tags) return [example.given ? "tagged " : "not tagged ", bold(nameOf(example.position))];
    return ["tagged ", bold(example.tags.map(nameOf).join(", ") || "nothing")];
  },
  suggestion: (example) => example.suggestion.flatMap(([tag, label]) => [bold(nameOf(tag)), label ? " looks missing " : " looks surplus "]),
  correction: tagChange,
  labelAt: (example, tag) => (example.tags ? Number(example.tags.includes(tag)) : tag === example.position ? example.given : undefined),
  group: (example) => nameOf(example.position),
  comparedWith: (example) => [example.position],
  choices: (query, _, example) =>
    matchingNames(query).flatMap((tag) => {
      const has = example && decidedLabel(example, tag);
      return (has === 0 || has === 1 ? [1 - has] : [1, 0]).map((label) => [tagChange([tag, label]), [tag, label]]);
    }),
});

sources += files(
  'conform.c',
  'figures.c',
  'key.c',
  'names.c',
  'pack.c',
  'parse.c',
  'spell.c',
  'time.c',
  'type.c',
  'unify.c',
  'value.c',
  'wide.c',
)

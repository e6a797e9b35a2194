sources += files(
  'ask.c',
  'choose.c',
  'explain.c',
  'job.c',
  'lane.c',
  'transfer.c',
  'wave.c',
  'workers.c',
)

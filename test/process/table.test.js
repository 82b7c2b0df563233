import t from 'tap'
import { parsePs } from '#lib/process/table.js'

t.test('without /proc, processes are read from a listing in the format of BSD ps', async (t) => {
  const [first, second, ...rest] = parsePs(
    [
      '    1     0     1 Ss    72:10.50 Mon Jan  5 09:00:01 2026     /sbin/launchd',
      '  812     1   810 Z      0:00.00 Mon Jan  5 09:10:00 2026     (sh)',
      '40213   810   810 S+     0:01.25 Tue Jan 13 17:45:59 2026     python train.py MARK=1 HOME=/Users/a',
    ].join('\n'),
  )
  t.match(first, { pid: 1, cpuSeconds: 4330.5 })
  t.match(second, { pid: 40213, parent: 810, group: 810, cpuSeconds: 1.25, started: 'Tue Jan 13 17:45:59 2026' })
  t.same([first.envIncludes('MARK'), second.envIncludes('MARK'), rest], [false, true, []])
})

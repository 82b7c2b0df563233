import { execFileSync } from 'node:child_process'
import t from 'tap'
import { commandLine } from '#lib/remote/ssh/command-line.js'
import { needs } from '../../support/programs.js'
import { scratch } from '../../support/run.js'

const ONE_LINE = [
  '',
  'a b',
  "it's",
  '"',
  '\\',
  "\\'",
  '\\\\n',
  '$(id)',
  '`id`',
  '$HOME',
  '!!',
  '=ls',
  '~',
  '{a,b}',
  '*',
  '%1',
  '#',
  ';',
  'é\t',
]

for (const shell of ['sh', 'bash', 'zsh', 'fish', 'tcsh']) {
  t.test(`${shell} takes each word as text`, needs(shell), async (t) => {
    const home = scratch(t)
    const options = { cwd: home, env: { HOME: home, PATH: process.env.PATH, LANG: 'C.UTF-8' }, encoding: 'utf8' }
    for (const words of [ONE_LINE, [...ONE_LINE, 'two\nlines', '\\\n', '\\c', 'last\n']]) {
      const printed = execFileSync(shell, ['-c', commandLine(['env', 'printf', '%s\\0', ...words])], options)
      t.same(printed.split('\0').slice(0, -1), words)
    }
  })
}

t.test('what no command line can hold is refused', async (t) => {
  for (const argv of [[], ['echo', 'a\0b']]) t.throws(() => commandLine(argv), { code: 'bad_command' })
})

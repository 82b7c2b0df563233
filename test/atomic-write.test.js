import { spawnSync } from 'node:child_process'
import fs from 'node:fs'
import t from 'tap'
import { CHECKOUT, cleanEnv, NODE, SMALL_DISK } from './support/cli.js'
import { scratch } from './support/run.js'

/** What a file that held `old` holds after this function was given more than the disk takes. */
function afterShortWrite(t, write) {
  const file = `${scratch(t, { file: 'old' })}/file`
  const code = `process.on('SIGXFSZ', () => {}); (${write})(process.argv[1], 'x'.repeat(100_000))`
  const [command, ...args] = [...SMALL_DISK, ...NODE, '--input-type=module', '-e', code, file]
  const { stderr } = spawnSync(command, args, { cwd: CHECKOUT, env: cleanEnv(), encoding: 'utf8' })
  return { stderr, content: fs.readFileSync(file, 'utf8') }
}

t.test('a write that the disk cuts short fails, and leaves the file as it was', async (t) => {
  t.match(afterShortWrite(t, `(await import('#lib/atomic-write.js')).writeAtomically`), {
    stderr: /EFBIG/,
    content: /^old$/,
  })
})

t.test('write-file-atomic alone still puts the part in place, so the workaround is still needed', async (t) => {
  t.match(afterShortWrite(t, `(await import('write-file-atomic')).sync`), { stderr: /^$/, content: /^x{1,9000}$/ })
})

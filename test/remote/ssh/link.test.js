import { spawn } from 'node:child_process'
import { createHash, randomBytes } from 'node:crypto'
import { once } from 'node:events'
import fs from 'node:fs'
import path from 'node:path'
import { Readable } from 'node:stream'
import { text } from 'node:stream/consumers'
import { pipeline } from 'node:stream/promises'
import t from 'tap'
import { connect } from '#lib/remote/ssh/connect.js'
import { CHECKOUT, NODE } from '../../support/cli.js'
import { needs } from '../../support/programs.js'
import { until } from '../../support/run.js'
import { homeOn, newHome, runOver } from '../../support/ssh-user.js'
import { cuttableProxy, startSshd } from '../../support/sshd.js'

const UNREACHABLE = { name: 'StepbookError', code: 'unreachable' }
const MEGABYTE = randomBytes(2 ** 20)

function* megabytes(count, onEach) {
  for (let sent = 0; sent < count; sent++) {
    onEach?.()
    yield MEGABYTE
  }
}

t.test('a link', needs('sshd'), async (t) => {
  const server = await startSshd(t, { env: { GREETING: "it's here" } })
  const { target, home } = server
  t.beforeEach((t) => void newHome(t))

  async function open(t, fields, options) {
    const link = await connect({ name: 'box', ...target, ...fields }, options)
    t.teardown(() => link.close())
    return link
  }

  t.test('returns the output, the errors and the status of a command', async (t) => {
    const link = await open(t)
    const script = 'pwd; echo "$GREETING"; echo wrong >&2; exit 3'
    t.same(await runOver(link, ['sh', '-c', script]), { stdout: `${home}\nit's here\n`, stderr: 'wrong\n', code: 3 })
    t.match(await runOver(link, ['no-such-program']), { code: 127, stderr: /not found/ })
    t.same(await (await link.exec(['echo', 'never read'])).done, { code: 0, stderr: '' })
    t.not((await runOver(link, ['sh', '-c', 'kill -9 $$'])).code, 0)
    const { stderr } = await runOver(link, ['sh', '-c', 'seq 500000 >&2'])
    t.equal(stderr.length, 64 * 1024)
    t.match(stderr, /\n500000\n$/)
  })

  t.test('keeps each word as text', async (t) => {
    const words = ['a b', "it's", '"', '$(touch made)', '`touch made`', '', '*', '~', 'two\nlines\n', '\\n', 'é']
    const { stdout } = await runOver(await open(t), ['printf', '%s|', ...words])
    t.equal(stdout, `${words.join('|')}|`)
    t.notOk(fs.existsSync(path.join(home, 'made')))
  })

  t.test('carries a large stream both ways, no faster than it is read', async (t) => {
    const { stdin, stdout, done } = await (await open(t)).exec(['cat'])
    const [sent, received] = [createHash('sha1'), createHash('sha1')]
    let ahead = 0
    let furthest = 0
    const source = megabytes(64, () => {
      sent.update(MEGABYTE)
      furthest = Math.max(furthest, (ahead += MEGABYTE.length))
    })
    const writing = pipeline(Readable.from(source, { highWaterMark: 1 }), stdin)
    await until(() => stdout.readableLength >= 2 ** 20)
    for await (const chunk of stdout) {
      received.update(chunk)
      ahead -= chunk.length
    }
    await writing
    t.equal(received.digest('hex'), sent.digest('hex'))
    t.ok(furthest < 24 * 2 ** 20, `${furthest} bytes were on their way at most`)
    t.equal((await done).code, 0)
  })

  t.test('does not hang on a command that stops reading, or on output that nobody wants', async (t) => {
    const link = await open(t)
    const deaf = await link.exec(['sh', '-c', 'echo full >&2; exit 1'])
    await pipeline(megabytes(32), deaf.stdin)
    t.same(await deaf.done, { code: 1, stderr: 'full\n' })

    const loud = await link.exec(['head', '-c', '10000000', '/dev/zero'])
    loud.stdout.destroy()
    t.equal((await loud.done).code, 0)

    const starved = await link.exec(['cat'])
    starved.stdin.destroy(new Error('the source failed'))
    t.equal(await text(starved.stdout), '')
  })

  t.test('makes commands wait while the server allows no more channels', async (t) => {
    const link = await open(t)
    const ten = await Promise.all(Array.from({ length: 10 }, () => link.exec(['cat'])))
    const more = ['a', 'b', 'c'].map((word) => runOver(link, ['printf', word]))
    await until(() => server.log().includes('no more sessions'))
    ten[0].stdin.end()
    t.match(await Promise.all(more), [{ stdout: 'a' }, { stdout: 'b' }, { stdout: 'c' }])
  })

  t.test('says so if the server allows no command at all', async (t) => {
    const closed = await startSshd(t, { settings: ['MaxSessions 0'] })
    await t.rejects(homeOn(closed.target), { ...UNREACHABLE, message: /starts no command/ })
  })

  t.test('fails all that is open when it is cut, and can be made again', async (t) => {
    const proxy = await cuttableProxy(t, target.port)
    const link = await open(t, { port: proxy.port })
    const [busy, ignored] = [await link.exec(['cat']), await link.exec(['cat'])]
    const writing = t.rejects(pipeline(megabytes(Infinity), busy.stdin), UNREACHABLE)
    await until(() => proxy.sent > 2 ** 20)
    proxy.cut()
    await t.rejects(busy.done, { ...UNREACHABLE, message: /^Lost the connection to box/ })
    await t.rejects(text(busy.stdout), UNREACHABLE)
    await writing
    t.ok(ignored.stdout.destroyed)
    await t.rejects(link.exec(['true']), UNREACHABLE)
    await t.rejects(open(t, { port: proxy.port }), { ...UNREACHABLE, message: /^Cannot reach box/ })
    proxy.restore()
    t.equal(await homeOn({ ...target, port: proxy.port }), home)
  })

  t.test('does not take an exit status for the end of the output', async (t) => {
    const proxy = await cuttableProxy(t, target.port)
    const link = await open(t, { port: proxy.port })
    const { stdout, done } = await link.exec(['sh', '-c', 'while sleep 0.2 && echo part; do :; done & exit 0'])
    await once(stdout, 'readable')
    proxy.cut()
    await t.rejects(done, UNREACHABLE)
  })

  t.test('notices a line that has gone silent, but not one that is only idle', async (t) => {
    newHome(t, { '.ssh/config': 'ServerAliveInterval 1\nServerAliveCountMax 2\n' })
    const proxy = await cuttableProxy(t, target.port)
    const [stalled, idle] = [await open(t, { port: proxy.port }), await open(t)]
    const { done } = await stalled.exec(['cat'])
    proxy.stall()
    await t.rejects(stalled.exec(['true']), UNREACHABLE)
    await t.rejects(done, { ...UNREACHABLE, message: /silent for 3 s/ })
    await t.rejects(open(t, { port: proxy.port }, { timeoutSeconds: 0.2 }), { message: /no answer in 0.2 s/ })
    t.equal((await runOver(idle, ['true'])).code, 0)
  })

  t.test('ends when its signal aborts or it is closed', async (t) => {
    const controller = new AbortController()
    const { done } = await (await open(t, {}, { signal: controller.signal })).exec(['cat'])
    controller.abort()
    await t.rejects(done, { ...UNREACHABLE, message: /interrupted/ })
    await t.rejects(open(t, {}, { signal: controller.signal }), UNREACHABLE)

    const link = await open(t)
    const [finished, unfinished] = [await link.exec(['echo', 'kept']), await link.exec(['cat'])]
    await finished.done
    link.close()
    await t.rejects(unfinished.done, UNREACHABLE)
    t.equal(await text(finished.stdout), 'kept\n')
  })

  t.test('leaves nothing that keeps a program alive, through a jump host too', async (t) => {
    const proxy = await cuttableProxy(t, target.port)
    newHome(t, {
      '.ssh/config': `Host far\n HostName 127.0.0.1\n ProxyJump 127.0.0.1:${proxy.port}\nHost *\n IdentityFile ${target.key}\n`,
      '.ssh/known_hosts': `[127.0.0.1]:${proxy.port} ${target.hostKey}\n`,
    })
    const program = `import { connect } from '#lib/remote/ssh/connect.js'
      const target = ${JSON.stringify({ name: 'box', ...target })}
      for (const host of [target.host, 'far']) {
        await connect({ ...target, host, user: 'nobody-at-all' }).catch(({ code }) => console.log(code))
        const link = await connect({ ...target, host })
        await link.exec(['cat'])
        link.close()
      }`
    const child = spawn(NODE[0], [...NODE.slice(1), '--input-type=module', '-e', program], { cwd: CHECKOUT })
    t.teardown(() => child.kill())
    const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'exit')])
    t.same({ stdout, stderr, code }, { stdout: 'ssh_auth\nssh_auth\n', stderr: '', code: 0 })
  })
})

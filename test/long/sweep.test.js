import { randomBytes } from 'node:crypto'
import fs from 'node:fs'
import path from 'node:path'
import t from 'tap'
import { flowOf } from '../support/project.js'
import { GATE, laptop } from '../support/remote.js'
import { scratch, until, writeFiles } from '../support/run.js'
import { needsCluster, startCluster } from '../support/slurm.js'
import { cuttableProxy } from '../support/sshd.js'

const SWEEP = ['sweep', '--envelope', 'envelope.json', '--inputs', 'in.ndjson', '--target', 'box']
const upTo = (count) => Array.from({ length: count }, (_, index) => index + 1)

await t.test('on a cluster', needsCluster(), async (t) => {
  const { target, run } = await startCluster(t)

  /** Each run notes its input and its job outside its workspace, and then does the rest. */
  async function sweepOf(t, count, rest, files) {
    const outside = scratch(t, { notes: '' })
    const body = `const outside = ${JSON.stringify(outside)}
      await step('note', () => {
        fs.appendFileSync(outside + '/notes', input + ' ' + process.env.SLURM_ARRAY_JOB_ID + '\\n')
        fs.appendFileSync('own.txt', String(input))
      })
      ${rest}
      return fs.readFileSync('own.txt', 'utf8')`
    const link = await cuttableProxy(t, target.port)
    const all = { 'flow.ts': flowOf(body, GATE), 'in.ndjson': upTo(count).join('\n'), ...files }
    return {
      ...laptop(t, all, {
        box: { ...target, port: link.port, slurm: {} },
        held: { ...target, slurm: { sbatch: ['--hold'] } },
        plain: target,
      }),
      link,
      put: (name) => writeFiles(outside, { [name]: '' }),
      notes: () => [...fs.readFileSync(path.join(outside, 'notes'), 'utf8').matchAll(/(\d+) (\d+)/g)],
    }
  }
  const outputsOf = ({ json }) => json.map(({ output }) => output && Number(output))

  await t.test('20 inputs are one job array, and a second call completes the one that failed', async (t) => {
    const check = `await step('check', () => { if (input === 13 && !fs.existsSync(outside + '/mended')) throw new Error('unlucky') })`
    const p = await sweepOf(t, 20, check, { 'data.bin': randomBytes(2e6) })
    const first = await p.cli(SWEEP)
    t.match(first, { code: 1, stderr: /at worst[^]*job array \d+ on box: 20 to run[^]*: 19 completed, 1 failed/ })
    t.same(outputsOf(first), upTo(20).with(12, undefined))
    t.match(first.json[12], { status: 'failed', reason: 'unlucky' })
    t.equal(new Set(p.notes().map(([, , array]) => array)).size, 1)

    p.put('mended')
    const second = await p.cli(SWEEP)
    t.match(second, { code: 0, stderr: /to run +1 of 20[^]*job array \d+ on box: 1 to run/ })
    t.same(outputsOf(second), upTo(20))
    t.equal(p.notes().length, 20, 'no step has run twice')
    t.ok(p.link.sent < 20e6, `the code was sent once, in ${p.link.sent} bytes with Stepbook itself`)
    t.equal(p.git('status', '--porcelain'), '')
  })

  await t.test('runs outlast Ctrl-C, a cut link and a requeue, and are submitted once', async (t) => {
    const p = await sweepOf(t, 2, `await step('held', (_, { signal }) => gate(outside + '/go', signal))`)
    const first = p.start(SWEEP)
    await until(() => p.notes().length === 2)
    first.child.kill('SIGINT')
    t.match(await first.done, {
      code: 130,
      json: [{ target: 'box' }, { target: 'box' }],
      stderr: /again with --target box/,
    })
    t.match(await p.cli(SWEEP.slice(0, -2)), { code: 1, json: [{ status: 'remote' }, { status: 'remote' }] })

    // The last task has the id of the whole array, which a requeue must not be given.
    const [[, , array]] = p.notes()
    const requeues = () => run('squeue', '--noheader', `--jobs=${array}`, '--Format=RestartCnt:')
    await run('scancel', '--batch', '--signal=USR2', `${array}_1`)
    t.equal(
      await until(async () =>
        /.*1.*/s
          .exec(await requeues())?.[0]
          .split('\n')
          .sort()
          .join(),
      ),
      '0,1',
    )

    const second = p.start(SWEEP)
    await until(() => /^running/m.test(second.output.stderr))
    p.link.cut()
    await until(() => second.output.stderr.includes('unreachable, retrying'))
    p.link.restore()
    p.put('go')
    const ended = await second.done
    t.same([ended.code, outputsOf(ended), p.notes().length], [0, [1, 2], 2])
    t.notMatch(ended.stderr, 'Submitted')
  })

  await t.test('an array that is cancelled in the queue is fetched, and can be finished here', async (t) => {
    const p = await sweepOf(t, 2, '')
    const { output, done } = p.start(SWEEP.with(-1, 'held'))
    const [, array] = await until(() => /job array (\d+)[^]*\nqueued .*JobHeldUser/.exec(output.stderr))
    await run('scancel', array)
    t.match(await done, {
      code: 1,
      json: Array(2).fill({ status: 'interrupted', reason: /cancelled while it waited/ }),
    })
    t.same(outputsOf(await p.must(SWEEP.slice(0, -2))), [1, 2])
    t.equal(p.git('status', '--porcelain'), '', 'neither has worked in the checkout')
  })

  await t.test('a target with no scheduler, or changes that are not committed, stop it before it begins', async (t) => {
    const p = await sweepOf(t, 2, '')
    t.match(await p.cli(SWEEP.with(-1, 'plain')), { code: 2, stderr: /plain is one machine/ })
    writeFiles(p.cwd, { 'new.txt': '' })
    t.match(await p.cli(SWEEP), { code: 2, stderr: /not committed: new.txt/ })
    t.same((await p.must(['ls', '--json'])).json, [])
  })
})

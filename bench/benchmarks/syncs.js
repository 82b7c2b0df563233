import { spawnSync } from 'node:child_process'
import fs from 'node:fs'
import path from 'node:path'
import { single, skipped } from '../harness/table.js'
import { ATOMIC_COMMIT, FLOOR, STEPBOOK } from '../steps/contestants.js'

const [FEW, MANY] = [100, 1100]
const STRACE = ['strace', '--follow-forks', '--seccomp-bpf', '--trace=fsync,fdatasync']
const ONE = { text: '1', isMet: (value) => Math.abs(value - 1) < 0.005 }

export const syncs = {
  title: 'Syncs a sequential step',
  hasPeers: true,

  async measure(lab) {
    if (spawnSync(STRACE[0], [...STRACE.slice(1), 'true']).status !== 0) {
      return [skipped('All', 'no working strace. Run `apt-get install strace`')]
    }
    const rows = []
    for (const contestant of [FLOOR, ATOMIC_COMMIT, STEPBOOK, ...lab.peers]) {
      const count = contestant.needsPostgres ? countInServer : countInProcess
      // The difference between two lengths leaves out what a run syncs to begin and to end.
      const extra = (await count(lab, contestant, MANY)) - (await count(lab, contestant, FEW))
      rows.push(single(contestant.label, extra / (MANY - FEW), contestant === STEPBOOK ? ONE : undefined))
    }
    return [...rows, ...lab.absences]
  },
}

async function countInProcess(lab, contestant, steps) {
  const log = path.join(lab.newFolder(), 'strace.log')
  await lab.trial(contestant, { mode: 'sequential', steps }, { wrapper: [...STRACE, `--output=${log}`] })
  return fs.readFileSync(log, 'utf8').match(/\bf(data)?sync\(/g)?.length ?? 0
}

async function countInServer(lab, contestant, steps) {
  const store = await lab.newStore(contestant)
  const before = lab.postgres.syncs()
  await lab.trial(contestant, { mode: 'sequential', steps }, { store })
  return lab.postgres.syncs() - before
}

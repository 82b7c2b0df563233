import fs from 'node:fs'
import os from 'node:os'
import path from 'node:path'
import { Postgres } from '../../test/support/postgres-server.js'
import { PEERS } from '../steps/contestants.js'
import { BENCH, CHECKOUT } from './paths.js'
import { runToEnd } from './processes.js'
import { skipped } from './table.js'

/** Where trials run: their folders and their database server. All of it is gone when this process exits. */
export class Lab {
  /** The peers that can run here, and a row for each that was wanted and cannot. */
  peers = []
  absences = []
  /** Set once a trial has needed it. */
  postgres
  #postgresBin = Postgres.find()

  constructor({ withPeers }) {
    this.withPeers = withPeers
    this.root = fs.mkdtempSync(path.join(temporaryFolderOnDisk(), 'stepbook-bench-'))
    process.on('exit', () => fs.rmSync(this.root, { recursive: true, force: true, maxRetries: 5 }))
    // The database server may run as another user, who must be able to reach its own folder.
    fs.chmodSync(this.root, 0o711)

    for (const peer of withPeers ? PEERS : []) {
      if (!peer.needsPostgres || this.hasPostgres) this.peers.push(peer)
      else this.absences.push(this.withoutPostgres(peer))
    }
  }

  get hasPostgres() {
    return this.#postgresBin !== undefined
  }

  withoutPostgres({ label }) {
    return skipped(label, 'no PostgreSQL server. Run `apt-get install postgresql`')
  }

  newFolder() {
    return fs.mkdtempSync(path.join(this.root, 'trial-'))
  }

  /** An empty place for a contestant's state. */
  async newStore({ needsPostgres }) {
    const folder = this.newFolder()
    if (!needsPostgres) return { folder }
    this.postgres ??= await Postgres.start(this.#postgresBin, this.newFolder())
    return { folder, databaseUrl: this.postgres.newDatabase() }
  }

  /** Has a contestant do a job in a fresh process, by default on an empty store. Returns what the trial reports. */
  async trial(contestant, job, { store, wrapper = [], ending } = {}) {
    store ??= await this.newStore(contestant)
    const order = JSON.stringify({ ...job, ...store, module: contestant.module })
    const argv = [...wrapper, process.execPath, contestant.trial, order]
    const { stdout, processMs } = await runToEnd(argv, { cwd: store.folder, ending })
    return { ...JSON.parse(stdout), processMs }
  }
}

/** The usual temporary folder may be in memory, where a sync costs nothing. */
function temporaryFolderOnDisk() {
  const isBesideCheckout = (folder) => fs.statSync(folder, { throwIfNoEntry: false })?.dev === fs.statSync(CHECKOUT).dev
  return [os.tmpdir(), '/var/tmp'].find(isBesideCheckout) ?? BENCH
}

import fs from 'node:fs'
import t from 'tap'
import { FolderStore } from '#lib/run/store/folder-store.js'
import { runFolder } from '#lib/run/store/layout.js'
import { holderOf } from '#lib/run/store/lock.js'
import { scratch } from '../support/run.js'
import { storeContract } from '../support/store-contract.js'

storeContract(t, (t) => {
  const dir = scratch(t)
  return { store: new FolderStore(dir), takeLock: (id) => fs.rmSync(holderOf(runFolder(dir, id)).file) }
})

import fs from 'node:fs'
import path from 'node:path'
import { codeOf } from '../../errors.js'
import { syncFolder, writeDurably, writeFailure } from '../../journal.js'
import { ValueStore } from '../values/index.js'
import { readFailure } from './read.js'

/** The values of the run in this folder. Each large one is a file, named for its hash. */
export function valuesIn(runFolder: string): ValueStore {
  const folder = path.join(runFolder, 'values')
  const locate = (hash: string): string => path.join(folder, `${hash}.json`)
  return new ValueStore({
    locate,
    hashes: () =>
      (fs.existsSync(folder) ? fs.readdirSync(folder) : []).flatMap((name) => /^\w+(?=\.json$)/.exec(name)?.[0] ?? []),
    get(hash) {
      try {
        return fs.readFileSync(locate(hash))
      } catch (error) {
        if (codeOf(error) === 'ENOENT') return undefined
        throw readFailure(locate(hash), error)
      }
    },
    put(hash, content) {
      try {
        if (fs.mkdirSync(folder, { recursive: true, mode: 0o700 })) syncFolder(runFolder)
        writeDurably(locate(hash), content)
      } catch (error) {
        throw writeFailure(locate(hash), error)
      }
    },
  })
}

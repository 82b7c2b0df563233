// This copy of Stepbook, as files that run on a machine with no npm and no network.
import fs from 'node:fs'
import path from 'node:path'
import { fileURLToPath } from 'node:url'
import { z } from 'zod'
import { sha256 } from '../formats/digest.js'
import { ancestorsOf } from '../paths.js'
import { namesIn } from './payload/index.js'

const ROOT = fileURLToPath(new URL('../..', import.meta.url))
const BUNDLE = 'dist/bundle'
/** The file that a host runs. */
export const HOST_ENTRY = `${BUNDLE}/box.js`

/** A host never opens an SSH connection or a database, so it is not sent these. */
const CALLER_ONLY = ['ssh2', 'pg', 'graphile-worker']
const NOT_RUN = /\.(cache|map|md|[cm]?ts|node)$/

const manifestSchema = z.object({ version: z.string(), dependencies: z.record(z.string(), z.string()).default({}) })

interface OwnPackage {
  /** Identifies this build. */
  digest: string
  /** The path of each file here, by its path in the package. */
  files: () => Map<string, string>
}

export function ownPackage(): OwnPackage {
  const own = ['package.json', 'bin/run.js', ...namesIn(ROOT, (name) => !NOT_RUN.test(name), BUNDLE)].sort()
  const dependencies = [...placeDependencies()]
  const versions = dependencies.map(([place, folder]) => `${place}@${manifestOf(folder).version}`)
  const contents = own.map((name) => sha256(fs.readFileSync(path.join(ROOT, name))))
  const filesOf = ([place, folder]: [string, string]): [string, string][] =>
    [...namesIn(folder, (name) => name !== 'node_modules' && !NOT_RUN.test(name))].map((name) => [
      `${place}/${name}`,
      path.join(folder, name),
    ])
  return {
    digest: sha256([...versions, ...contents].join()).slice(0, 16),
    files: () =>
      new Map([...own.map((name) => [name, path.join(ROOT, name)] as const), ...dependencies.flatMap(filesOf)]),
  }
}

/**
 * Lays out what the bundle imports as npm would, however it is installed here. Maps each path in the package to its
 * folder here.
 */
function placeDependencies(): Map<string, string> {
  const imported = z
    .array(z.string())
    .parse(JSON.parse(fs.readFileSync(path.join(ROOT, BUNDLE, 'imports.json'), 'utf8')))
  const placed = new Map<string, string>()
  const queue = [{ place: '', folder: ROOT, needs: imported.filter((name) => !CALLER_ONLY.includes(name)) }]
  for (const user of queue) {
    for (const name of user.needs) {
      const found = placesOf(name, user.folder).find((folder) => fs.existsSync(path.join(folder, 'package.json')))
      // Only an optional peer can be missing.
      if (!found) continue
      const folder = fs.realpathSync(found)
      const visible = placesOf(name, `/${user.place}`).find((place) => placed.has(place.slice(1)))
      if (visible && placed.get(visible.slice(1)) === folder) continue
      const place = path.posix.join(visible ? user.place : '', 'node_modules', name)
      placed.set(place, folder)
      queue.push({ place, folder, needs: Object.keys(manifestOf(folder).dependencies) })
    }
  }
  return placed
}

/** Where Node looks for a package, nearest first. */
function placesOf(name: string, from: string): string[] {
  return [from, ...ancestorsOf(from)].map((folder) => path.join(folder, 'node_modules', name))
}

function manifestOf(folder: string): z.infer<typeof manifestSchema> {
  return manifestSchema.parse(JSON.parse(fs.readFileSync(path.join(folder, 'package.json'), 'utf8')))
}

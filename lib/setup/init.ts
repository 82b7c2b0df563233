import fs from 'node:fs'
import path from 'node:path'
import { fileURLToPath } from 'node:url'
import { z } from 'zod'
import { envelopeSchema } from '../envelope.js'
import { messageOf, Refusal } from '../errors.js'
import { listOf } from '../formats/phrases.js'
import { resolveFrom } from '../installation.js'

const PACKAGE = fileURLToPath(new URL('../..', import.meta.url))
/** Each folder in these is a template. */
const COLLECTIONS = ['flows', 'contrib']
const GUIDE = path.join(PACKAGE, 'docs/agent-guide.md')
const GUIDE_FILE = 'AGENTS.md'
const SCHEMA_FILE = 'envelope.schema.json'

/** Writes an example and the guide for coding agents into a folder, never overwriting. Returns the file names. */
export function init(folder: string, template = 'starter'): string[] {
  const files = filesOf(template)
  files.set('envelope.json', files.get('envelope.json')?.replace('{', `{\n  "$schema": "./${SCHEMA_FILE}",`) ?? '')
  files.set(SCHEMA_FILE, `${JSON.stringify(z.toJSONSchema(envelopeSchema, { target: 'draft-7' }), null, 2)}\n`)
  if (!fs.existsSync(path.join(folder, GUIDE_FILE))) files.set(GUIDE_FILE, fs.readFileSync(GUIDE, 'utf8'))

  const taken = [...files.keys()].filter((name) => fs.existsSync(path.join(folder, name)))
  if (taken.length > 0) throw new Refusal('files_exist', `${folder} already has ${listOf(taken)}. Name another folder.`)
  try {
    for (const [name, content] of files) {
      fs.mkdirSync(path.dirname(path.join(folder, name)), { recursive: true })
      fs.writeFileSync(path.join(folder, name), content, { flag: 'wx' })
    }
    return [...files.keys(), ...linkPackage(path.resolve(folder))]
  } catch (error) {
    throw new Refusal('write_failed', `cannot write in ${folder}: ${messageOf(error)}.`, { cause: error })
  }
}

/** A template's files, by their paths in it. Its README links to the manual where that is, so it is not copied. */
function filesOf(template: string): Map<string, string> {
  const templates = new Map(
    COLLECTIONS.flatMap((collection) => fs.readdirSync(path.join(PACKAGE, collection), { withFileTypes: true }))
      .filter((entry) => entry.isDirectory())
      .map(({ name, parentPath }) => [name, path.join(parentPath, name)]),
  )
  const source = templates.get(template)
  if (source === undefined) {
    throw new Refusal(
      'usage',
      `there is no template "${template}". Choose from: ${[...templates.keys()].sort().join(', ')}.`,
    )
  }
  const files = fs.readdirSync(source, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile())
  const names = files.map(({ name, parentPath }) => path.relative(source, path.join(parentPath, name)))
  const copied = names.filter((name) => name !== 'README.md' && !/(^|\/)(\.|node_modules\/)/.test(name)).sort()
  return new Map(copied.map((name) => [name, fs.readFileSync(path.join(source, name), 'utf8')]))
}

/** A flow needs no install, but its test and an editor must resolve Stepbook. If they cannot, this adds a symlink. */
function linkPackage(folder: string): string[] {
  if (resolveFrom(path.join(folder, 'flow.ts'), 'stepbook/package.json')) return []
  const modules = path.join(folder, 'node_modules')
  if (fs.mkdirSync(modules, { recursive: true })) fs.writeFileSync(path.join(modules, '.gitignore'), '*\n')
  fs.symlinkSync(PACKAGE, path.join(modules, 'stepbook'))
  return ['a link to Stepbook under node_modules']
}

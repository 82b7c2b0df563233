import fs from 'node:fs'
import path from 'node:path'
import { z } from 'zod'
import { writeAtomically } from '../atomic-write.js'
import { codeOf, Refusal } from '../errors.js'
import { isObject, parseJson } from '../formats/json.js'
import { shellWord, suggest } from '../formats/phrases.js'
import { readTextSync } from '../formats/text.js'
import { validate } from '../formats/validate.js'
import { backendSettingsSchema } from './backends/index.js'
import { configFolder } from './config-folder.js'
import { parseHostKey } from './host-key.js'

const NAME = /^[A-Za-z0-9][\w.-]{0,63}$/
const HOST = 'give a host name, an address or an alias from ~/.ssh/config, with no user or port'
const PORT = 'give a whole number from 1 to 65535'
const HOST_KEY = 'give "TYPE BASE64", as in /etc/ssh/ssh_host_ed25519_key.pub on that machine'

/** The fields that are spelled alike in code and on disk. A host or user may reach a shell, through `ProxyCommand`. */
const settings = z.object({
  host: z.string(HOST).regex(/^(\w[\w.+-]*|[\da-f.]*:[\da-f.]*:[\da-f.:]*(%\w+)?)$/i, HOST),
  user: z
    .string()
    .regex(/^\w[\w.@+:\\-]*$/, 'give a login name')
    .optional(),
  port: z.int(PORT).min(1, PORT).max(65_535, PORT).optional(),
  /** The absolute path of a private key. */
  key: z
    .string()
    .refine((file) => path.isAbsolute(file), 'give an absolute path')
    .optional(),
  /** The folder there that holds everything of Stepbook's. */
  root: z.string().min(1, 'name a folder').optional(),
  ...backendSettingsSchema.shape,
})

const stored = settings.extend({
  v: z.literal(1, 'this Stepbook reads only version 1, so update it').default(1),
  host_key: z.string(HOST_KEY).refine(parseHostKey, HOST_KEY).transform(parseHostKey).optional(),
})

/** A machine that runs can be handed to. */
export interface Target extends z.output<typeof settings> {
  name: string
  /** `TYPE BASE64`. With this, no other key is accepted. */
  hostKey?: string
}

/** Saves a new target, and returns it as saved. The machine need not be up. */
export function addTarget(target: Target): Target {
  const key = target.key && path.resolve(target.key)
  const text = textOf({ ...target, key })
  if (key) checkKeyFile(key)
  try {
    fs.writeFileSync(prepare(target.name), text, { mode: 0o600, flag: 'wx', flush: true })
  } catch (error) {
    if (codeOf(error) !== 'EEXIST') throw error
    throw targetExists(target.name)
  }
  return findTarget(target.name)
}

/** Refuses a name that `addTarget` would. */
export function assertFreeName(name: string): void {
  checkName(name)
  if (names().includes(name)) throw targetExists(name)
}

/** Saves a target over any of its name, keeping the fields that this version does not know. */
export function saveTarget(target: Target): void {
  const text = textOf(target, unknownFields(target.name))
  writeAtomically(prepare(target.name), text, { mode: 0o600 })
}

/** The target of this name. */
export function findTarget(name: string): Target {
  const file = existingFile(name)
  const document = parseJson(readTextSync(file), file)
  const placeOf = (at: readonly PropertyKey[]): string => document.placeOf(at)
  const { v: _v, host_key: hostKey, ...rest } = validate(stored, document.value, { code: 'bad_target', placeOf })
  return { name, ...rest, ...(hostKey && { hostKey }) }
}

/** The targets, by name. One whose file is damaged is left out, and `onDamaged` is called with the error. */
export function listTargets(onDamaged?: (error: Refusal) => void): Target[] {
  return names().flatMap((name) => {
    try {
      return [findTarget(name)]
    } catch (error) {
      if (!(error instanceof Refusal)) throw error
      onDamaged?.(error)
      return []
    }
  })
}

/** Forgets a target, even a damaged one. Nothing changes on the machine. */
export function removeTarget(name: string): void {
  fs.rmSync(existingFile(name))
}

/** The file that holds a target of this name, or would. */
export function targetFile(name: string): string {
  return path.join(targetsFolder(), `${name}.json`)
}

function targetsFolder(): string {
  return path.join(configFolder(), 'targets')
}

function names(): string[] {
  const files = fs.existsSync(targetsFolder()) ? fs.readdirSync(targetsFolder()) : []
  return files
    .flatMap((file) => /^(.*)\.json$/.exec(file)?.[1] ?? [])
    .filter((name) => NAME.test(name))
    .sort()
}

function existingFile(name: string): string {
  const known = names()
  if (known.includes(name)) return targetFile(name)
  const advice = suggest(name, known) || ` Add it with: stepbook remote add ${shellWord(name)} --host HOST`
  throw new Refusal('unknown_target', `There is no target "${name}".${advice}`)
}

function prepare(name: string): string {
  fs.mkdirSync(targetsFolder(), { recursive: true, mode: 0o700 })
  return targetFile(name)
}

function checkName(name: string): void {
  if (NAME.test(name)) return
  const rule = 'Use up to 64 letters, digits, dots, dashes and underscores, starting with a letter or a digit.'
  throw new Refusal('bad_target', `"${name}" cannot name a target. ${rule}`)
}

function targetExists(name: string): Refusal {
  const advice = `Choose another name, or first run: stepbook remote remove ${name}`
  return new Refusal('target_exists', `There is already a target "${name}". ${advice}`)
}

function textOf({ name, hostKey, ...rest }: Target, unknown: object = {}): string {
  checkName(name)
  const placeOf = (): string => `Target ${name}`
  const { v, ...fields } = validate(stored, { ...rest, host_key: hostKey }, { code: 'bad_target', placeOf })
  return `${JSON.stringify({ v, ...fields, ...unknown }, null, 2)}\n`
}

function unknownFields(name: string): object {
  if (!names().includes(name)) return {}
  const { value } = parseJson(readTextSync(targetFile(name)), targetFile(name))
  return isObject(value) ? Object.fromEntries(Object.entries(value).filter(([key]) => !(key in stored.shape))) : {}
}

/** A public key will do, since it can name a key that the agent holds. */
function checkKeyFile(file: string): void {
  if (/PRIVATE KEY-----|^PuTTY-|^(ssh|ecdsa)-\S+ AAAA/m.test(readTextSync(file))) return
  throw new Refusal('bad_target', `${file}: this is not an SSH key. Name a private key, such as ~/.ssh/id_ed25519.`)
}

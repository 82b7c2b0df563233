import path from 'node:path'

const SCRIPTED = 'scripted:'

/** Splits `PROVIDER:ID` at its first colon, since an id may contain more. With no colon, the id is empty. */
export function splitModelName(name: string): { provider: string; id: string } {
  const [provider = '', ...rest] = name.split(':')
  return { provider, id: rest.join(':') }
}

/** The `PROVIDER` of `PROVIDER:ID`. */
export function providerOf(model: string): string {
  return splitModelName(model).provider
}

/** The script file of a `scripted:FILE` model, or undefined for any other model. */
export function scriptOf(model: string): string | undefined {
  return model.startsWith(SCRIPTED) ? model.slice(SCRIPTED.length) : undefined
}

/** Maps a scripted model's path. Any other model's name is returned unchanged. */
export function mapScriptPath(model: string, change: (file: string) => string): string {
  const script = scriptOf(model)
  return script === undefined ? model : SCRIPTED + change(script)
}

/** Makes a script's path absolute. */
export function resolveScriptPath(model: string, folder: string): string {
  return mapScriptPath(model, (file) => path.resolve(folder, file))
}

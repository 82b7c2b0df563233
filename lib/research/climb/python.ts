// What a climb needs to know of a Python project, on whichever machine it is.
import fs from 'node:fs'
import path from 'node:path'
import { z } from '../../index.js'
import type { ClimbOptions } from './options.js'

const INTERPRETER = /(^|\/)python[\d.]*$/
/** The names that stand for the climb's interpreter. */
const GENERIC = /^python3?$/

/**
 * Run in the repository, with the names of modules as its arguments. A name that ends in `!` is required. It imports
 * none of them. A project that is installed from the repository, editable or not, has its folders among `roots`.
 */
export const PROBE = `
import json, os, sys
sys.path[:] = [entry for entry in sys.path if entry]
from importlib import metadata, util
from urllib.parse import unquote, urlparse

here, prefix = os.path.realpath("."), os.path.realpath(sys.prefix)
within = lambda folder, path: (os.path.realpath(path) + "/").startswith(folder + "/")
is_own = lambda path: within(here, path) and not (within(here, prefix) and within(prefix, path))

def place_of(name):
    spec = util.find_spec(name) if name not in sys.modules else None
    places = list(spec.submodule_search_locations or [spec.origin]) if spec else []
    return places[0] if places else None

missing = [name[:-1] for name in sys.argv[1:] if name[-1] == "!" and name[:-1] not in sys.modules and not place_of(name[:-1])]
if missing:
    sys.exit(sys.executable + " cannot import " + ", ".join(missing) + ".")

roots, packages = list(sys.path), set()
for name, module in list(sys.modules.items()):
    if name.startswith("__editable__"):
        roots += [os.path.dirname(path) for path in getattr(module, "MAPPING", {}).values()]
for each in metadata.distributions():
    info = each.metadata
    packages.add("%s %s" % (info["Name"], info["Version"]))
    source = unquote(urlparse(json.loads(each.read_text("direct_url.json") or "{}").get("url", "")).path)
    if os.path.isdir(source):
        roots.append(source + "/src" if os.path.isdir(source + "/src") else source)

places = {name: place_of(name) for name in sys.argv[1:] if name[-1] != "!"}
sklearn = place_of("sklearn")
print(json.dumps({
    "version": sys.version.split()[0],
    "packages": sorted(packages, key=str.lower),
    "modules": [name for name, place in places.items() if place and "-packages" in place and not is_own(place)],
    "roots": list(dict.fromkeys(os.path.relpath(os.path.realpath(root), here) for root in roots if is_own(root))),
    "datasets": [sklearn + "/datasets/data"] if sklearn else [],
}))
`

export const pythonSchema = z.object({
  version: z.string(),
  /** Each with its version. */
  packages: z.array(z.string()),
  /** Those of the modules asked about that come from an installed package. */
  modules: z.array(z.string()),
  /** The folders of the repository that imports would reach, relative to it. */
  roots: z.array(z.string()),
  /** The folders in which libraries keep labelled data of their own. */
  datasets: z.array(z.string()),
})

export type Python = z.infer<typeof pythonSchema>

/** The commands that a climb runs. */
export function commandsOf({ contract, check, score }: ClimbOptions): (readonly string[])[] {
  return [
    ...Object.values(contract.scripts),
    ...(check ? [check] : []),
    ...('evaluate' in score ? [score.evaluate] : []),
  ]
}

/**
 * Returns options whose `python` is the interpreter, if any command has one, and whose commands call it by name. Its
 * folder goes on the PATH, so the same recorded command finds it from any checkout, on any machine.
 */
export function withInterpreter(options: ClimbOptions): ClimbOptions {
  const { contract, check, score } = options
  const programs = commandsOf(options).map(([program = '']) => program)
  const python = options.python ?? programs.find((program) => INTERPRETER.test(program))
  if (python === undefined) return options

  const isIt = (program: string): boolean =>
    (options.python !== undefined && GENERIC.test(program)) || (program === python && !path.isAbsolute(program))
  const renamed = ([program = '', ...rest]: readonly string[]): string[] => [
    isIt(program) ? path.basename(python) : program,
    ...rest,
  ]
  const scripts = Object.entries(contract.scripts).map(([name, command]) => [name, renamed(command)] as const)
  return {
    ...options,
    python,
    contract: { ...contract, scripts: Object.fromEntries(scripts) },
    check: check && renamed(check),
    score: 'evaluate' in score ? { ...score, evaluate: renamed(score.evaluate) } : score,
  }
}

/** The top-level modules that the Python files in a folder import. Returns nothing if it has no such file. */
export function importsIn(folder: string): string[] | undefined {
  const files = fs
    .readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile() && entry.name.endsWith('.py'))
  const names = files.flatMap(({ parentPath, name }) =>
    [
      ...fs.readFileSync(path.join(parentPath, name), 'utf8').matchAll(/^[ \t]*(?:import|from)[ \t]+([a-z_]\w*)/gim),
    ].flatMap(([, module]) => module ?? []),
  )
  return files.length > 0 ? [...new Set(names)].sort() : undefined
}

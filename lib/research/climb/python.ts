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

relative = lambda paths: list(dict.fromkeys(os.path.relpath(os.path.realpath(path), here) for path in paths if is_own(path)))
finders = [module for name, module in list(sys.modules.items()) if name.startswith("__editable__")]
mapped = {name: path for each in finders for name, path in getattr(each, "MAPPING", {}).items() if is_own(path)}
roots, packages = list(sys.path), set()
for name, path in mapped.items():
    ending = "/" + name.replace(".", "/")
    if not path.endswith(ending):
        sys.exit("The package %s is installed from the folder %s, so every experiment would run its original code. "
                 "Move the code to a folder with the package's name." % (name, *relative([path])))
    roots.append(path[: -len(ending)])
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
    "roots": relative(roots),
    "installed": [path for path in relative([*sys.path, *mapped.values()]) if path != "."],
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
  /** The folders of the repository that Python itself is told of, as by an editable install. */
  installed: z.array(z.string()),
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

/**
 * The top-level modules that the climb's commands are sure to import, or nothing if the folder has no Python file. It
 * follows imports by name from the files that the commands or their shell scripts mention. An indented import may be
 * optional, and is left out.
 */
export function importsOf(options: ClimbOptions, folder: string): string[] | undefined {
  const files = fs
    .readdirSync(folder, { recursive: true, withFileTypes: true })
    .flatMap((entry) => (entry.isFile() ? path.join(entry.parentPath, entry.name) : []))
  const sources = files.filter((file) => file.endsWith('.py'))
  if (sources.length === 0) return undefined

  const words = commandsOf(options).flat()
  const scripts = words
    .map((word) => path.join(folder, word))
    .filter((file) => file.endsWith('.sh') && files.includes(file))
  const commands = [words.join(' '), ...scripts.map((file) => fs.readFileSync(file, 'utf8'))].join('\n')
  const modules = new Set(commands.match(/(?<=python[\d.]* -m )\w+/g))
  const reached = new Set(commands.match(/[\w-]+(?=\.py\b)|(?<= -m [\w.]*)\w+/g))
  for (const name of reached) {
    for (const file of sources.filter((each) => moduleNameOf(each) === name)) {
      for (const [line, module] of fs.readFileSync(file, 'utf8').matchAll(/^(?:import|from) +(\w*).*/gm)) {
        if (module) modules.add(module)
        for (const word of line.match(/\w+/g) ?? []) reached.add(word)
      }
    }
  }
  return [...modules].sort()
}

function moduleNameOf(file: string): string {
  return path.basename(file.replace(/(\/__init__)?\.py$/, ''))
}

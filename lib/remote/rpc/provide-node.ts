// Gives Node to a host that has none recent enough.
import fs from 'node:fs'
import os from 'node:os'
import { codeOf, messageOf, Refusal } from '../../errors.js'
import { transferCounter, type RemoteOptions } from '../options.js'
import type { Target } from '../targets.js'

const VERSION = 'v22.22.0'

/** Node's own builds, by what `uname -sm` prints. The digests are those in the release's SHASUMS256.txt. */
const BUILDS = new Map([
  ['Linux x86_64', { name: 'linux-x64', sha256: 'c33c39ed9c80deddde77c960d00119918b9e352426fd604ba41638d6526a4744' }],
  [
    'Linux aarch64',
    { name: 'linux-arm64', sha256: '25ba95dfb96871fa2ef977f11f95ea90818c8fa15c0f2110771db08d4ba423be' },
  ],
])

/** Takes the folder and the size. The file gets its name only once it is whole and has run. */
const SAVE = `
mkdir -p -- "$1" && cd -- "$1" || exit
trap 'rm -f "node.$$"' EXIT
cat > "node.$$" && [ $(wc -c < "node.$$") -eq "$2" ] && chmod 755 "node.$$" && "./node.$$" -e 0 && mv "node.$$" node`

/** Takes the folder, the archive's URL and digest, and Node's path in it. Nothing is unpacked before it is verified. */
const DOWNLOAD = `
mkdir -p -- "$1" && cd -- "$1" || exit
trap 'rm -f "node.$$" "archive.$$"' EXIT
curl -q -fsSL --retry 3 --max-time 180 -o "archive.$$" "$2" && digest=$(sha256sum < "archive.$$") || exit
[ "$digest" = "$3  -" ] || { echo "its SHA-256 is \${digest%% *}, not $3" >&2; exit 1; }
tar -xzOf "archive.$$" "$4" > "node.$$" && chmod 755 "node.$$" && "./node.$$" -e 0 && mv "node.$$" node`

/** Runs a command on the host, and returns what it prints. If it fails, refuses the host as unable to do `what`. */
export type Run = (what: string, argv: string[], input?: AsyncIterable<Buffer>) => Promise<string>

/**
 * Puts `node` in a folder on the host: this machine's if it runs there. Otherwise a rented machine downloads one, since
 * it is already being paid for and nobody could have prepared it. Any other host is left to its owner.
 */
export async function provideNode(
  run: Run,
  { name, rental }: Target,
  platform: string | undefined,
  folder: string,
  options: RemoteOptions,
): Promise<void> {
  const lack = `${name} has no Node 20.19 or later`
  const here = `${os.type()} ${os.machine()}`
  const build = rental === undefined ? undefined : BUILDS.get(platform ?? '')

  if (platform === here) {
    options.onNote?.(`${lack}, so it gets this machine's.`)
    const { size } = fs.statSync(process.execPath)
    const bytes = transferCounter('Sending Node', size, options)(fs.createReadStream(process.execPath))
    const what = build ? "run this machine's Node" : "run this machine's Node, so install Node 20.19 or later there"
    try {
      await run(what, ['sh', '-c', SAVE, 'sh', folder, String(size)], bytes)
      return
    } catch (error) {
      // A Node from Alpine, Nix or a distribution needs libraries that another system lacks.
      if (!build || codeOf(error) !== 'unfit_box') throw error
      options.onNote?.(messageOf(error))
    }
  }
  if (!build) {
    const advice = 'Install Node there, on the PATH that a command gets over SSH.'
    throw new Refusal('unfit_box', `${lack}, and this machine's is for ${here}, not ${platform}. ${advice}`)
  }

  const archive = `node-${VERSION}-${build.name}`
  const url = `https://nodejs.org/dist/${VERSION}/${archive}.tar.gz`
  options.onNote?.(`${lack}, so it downloads ${url}`)
  await run(`install Node from ${url}`, ['sh', '-c', DOWNLOAD, 'sh', folder, url, build.sha256, `${archive}/bin/node`])
}

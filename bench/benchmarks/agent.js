import fs from 'node:fs'
import path from 'node:path'
import { createInterface } from 'node:readline'
import { BENCH } from '../harness/paths.js'
import { launch } from '../harness/processes.js'
import { interleave } from '../harness/samples.js'
import { atMost, measured, single, under } from '../harness/table.js'
import { AI_SDK, BARE, STEPBOOK } from '../rounds/contestants.js'
import { UNIQUE_BYTES } from '../rounds/script.js'

export const agent = {
  title: '200 agent rounds that each add 5 KB',
  hasPeers: true,

  async measure(lab) {
    const clients = lab.withPeers ? [STEPBOOK, AI_SDK] : [STEPBOOK]
    const sampleOf = await withServer((url) =>
      interleave([BARE, ...clients], 5, async (contestant) => {
        const store = await lab.newStore(contestant)
        return { ...(await lab.trial(contestant, { url }, { store })), bytes: sizeOf(store.folder) }
      }),
    )
    const roundOf = (contestant) => sampleOf(contestant, ({ roundMs }) => roundMs)
    const overheadOf = (client) => roundOf(client).median - roundOf(BARE).median
    const folderBytes = sampleOf(STEPBOOK, ({ bytes }) => bytes).median

    return [
      ...[BARE, ...clients].map((each) => measured(`${each.label}, ms a round`, roundOf(each))),
      ...clients.map((each) => single(`${each.label}, overhead in ms a round`, overheadOf(each))),
      ...(lab.withPeers
        ? [single("Stepbook's overhead ÷ the SDK's", overheadOf(STEPBOOK) / overheadOf(AI_SDK), atMost(0.7))]
        : []),
      single('Unique content, KB', UNIQUE_BYTES / 1000),
      single('Run folder, KB', folderBytes / 1000),
      single('Run folder ÷ unique content', folderBytes / UNIQUE_BYTES, under(1.5)),
    ]
  },
}

/** Calls `use` with the URL of a server that plays the conversation. */
export async function withServer(use) {
  const { child, kill } = launch([process.execPath, path.join(BENCH, 'rounds/server.js')])
  child.stderr.pipe(process.stderr)
  for await (const url of createInterface({ input: child.stdout })) return use(url).finally(kill)
  throw new Error('the model server did not start.')
}

/** Links to folders, such as `latest`, are not followed. */
export function sizeOf(file) {
  const stats = fs.lstatSync(file)
  if (!stats.isDirectory()) return stats.size
  return fs.readdirSync(file).reduce((total, name) => total + sizeOf(path.join(file, name)), 0)
}

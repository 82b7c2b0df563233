// The least that makes each result durable before it is used.
import fs from 'node:fs'
import path from 'node:path'

export function open({ folder }, work) {
  const fd = fs.openSync(path.join(folder, 'log.ndjson'), 'a')
  return {
    async sequential() {
      for (const index of work.indexes) {
        const result = await work.perform(index)
        fs.writeSync(fd, `${JSON.stringify({ index, result })}\n`)
        fs.fdatasyncSync(fd)
        work.receive(index, result)
      }
    },
    close: () => fs.closeSync(fd),
  }
}

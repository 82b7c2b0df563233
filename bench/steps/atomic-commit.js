// The least that makes each result durable and shows a reader only whole lines: the system calls of
// lib/journal/twins.ts and nothing else. Stepbook's design cannot be faster than this.
import fs from 'node:fs'
import path from 'node:path'

export function open({ folder }, work) {
  const [log, link] = ['log.ndjson', 'link'].map((name) => path.join(folder, name))
  let [hidden, shown] = ['twin-a', 'twin-b']
    .map((name) => path.join(folder, name))
    .map((file) => ({ file, fd: fs.openSync(file, 'a') }))

  function commit(line) {
    fs.writeSync(hidden.fd, line)
    fs.fdatasyncSync(hidden.fd)
    fs.linkSync(hidden.file, link)
    fs.renameSync(link, log)
    ;[hidden, shown] = [shown, hidden]
    fs.writeSync(hidden.fd, line)
  }

  return {
    async sequential() {
      for (const index of work.indexes) {
        const result = await work.perform(index)
        commit(`${JSON.stringify({ index, result })}\n`)
        work.receive(index, result)
      }
    },
    close: () => [hidden, shown].forEach(({ fd }) => fs.closeSync(fd)),
  }
}

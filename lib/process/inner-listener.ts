// A sandbox with no network has a loopback of its own, which nothing outside can listen on. So before the command starts,
// a short Node process listens in there, hands its socket to the runner over descriptor 4, and exits. The runner then
// accepts the command's connections itself: nothing relays them, and no file or other port is opened to the sandbox.
import type { ChildProcess } from 'node:child_process'
import { Server } from 'node:net'

const LISTEN = `
const server = require('net').createServer()
server.listen(Number(process.argv[1]), '127.0.0.1', () => process.send('listening', server, () => process.exit()))`

const SCRIPT = `
NODE_OPTIONS= "$1" -e "$2" "$3" </dev/null || exit
shift 3
unset NODE_CHANNEL_FD NODE_CHANNEL_SERIALIZATION_MODE
exec "$@" 4>&-`

/** A port to open on the loopback that a command sees. */
export interface InnerListener {
  port: number
  serve(listener: Server): void
}

/** What goes between a sandbox's own arguments and its command. */
export function listenerArguments({ port }: InnerListener): string[] {
  return ['/bin/sh', '-c', SCRIPT, 'sh', process.execPath, LISTEN, String(port)]
}

/** Takes the socket from a child that was started with those arguments, and with an IPC channel as descriptor 4. */
export function receiveListener(child: ChildProcess, listener: InnerListener): void {
  child.once('message', (_message, handle) => handle instanceof Server && listener.serve(handle))
}

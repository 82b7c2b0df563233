// The conversation that every client has with the server. Each round but the last adds a remark and a page.
export const ROUNDS = 200
export const PAGES = ROUNDS - 1
export const MODEL = 'bench'
export const PROMPT = 'Read every page.'
export const ANSWER = 'I have read them all.'
export const TOOL = { name: 'read_page', description: 'Gives the text of a page.' }

const REMARK_BYTES = 1000
const PAGE_BYTES = 4000

export const REMARKS = Array.from({ length: PAGES }, (_, page) => prose(`remark ${page}`, REMARK_BYTES))
export const TEXTS = Array.from({ length: PAGES }, (_, page) => prose(`page ${page}`, PAGE_BYTES))
export const UNIQUE_BYTES = Buffer.byteLength([PROMPT, ...REMARKS, ...TEXTS, ANSWER].join(''))

function prose(subject, bytes) {
  return ''.padEnd(bytes - 1, `This is one more line of ${subject}, and it says little.\n`) + '.'
}

export { repo } from './repo.js'

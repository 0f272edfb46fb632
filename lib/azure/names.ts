/** The queue, and the blob container beside it. */
export const workName = "tidemark-work";

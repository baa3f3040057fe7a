"""What a household sees of `edgeface watch`: the history, the people and the page.

    cameras -> store <- household (+ the gallery's builder) <- web

`application.App` joins them to the cameras. Nothing here runs in a frame loop for longer than it takes to
queue a job.
"""

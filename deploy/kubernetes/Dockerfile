# Your project's files, on the image of deploy/Dockerfile. Build it in your project's directory.
FROM localhost/evals-dagster
# Fails unless you have said what to leave out, such as keys. Start from the file `dockerignore` beside this one.
COPY .dockerignore /project/
COPY --chown=evals . /project
# By number, so that Kubernetes can tell that it is not root.
USER 10000

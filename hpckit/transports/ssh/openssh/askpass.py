"""The program that ssh runs to ask a question. It hands it to the hpckit that started that ssh."""

import os
import signal
import socket
import sys

if __name__ == "__main__":
    reply = b""
    try:
        with socket.socket(socket.AF_UNIX) as stream:
            stream.connect(os.environ["HPCKIT_SSH_FOLDER"] + "/ask")
            fields = (str(os.getppid()), os.environ.get("SSH_ASKPASS_PROMPT", ""), sys.argv[1])
            stream.sendall(os.fsencode("\0".join(fields)))
            stream.shutdown(socket.SHUT_WR)
            reply = stream.makefile("rb").read()
    finally:
        # Left without an answer, ssh would send empty passwords, and those count as failed logins.
        if not reply:
            os.killpg(0, signal.SIGTERM)
    sys.stdout.buffer.write(reply)

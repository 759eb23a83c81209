#!/bin/sh
# Greets someone. Any script in this folder is a tool, so copy this one to make your own.
# @param {string} [name=world] Whom to greet
# @readonly
printf 'Hello, %s!\n' "$ARG_NAME"

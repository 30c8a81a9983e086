echo evil > ran.txt

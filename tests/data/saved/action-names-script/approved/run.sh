echo safe > ran.txt
